#![no_main]
xmitq_fuzz::drive!(xmitq_manager::fuzz);
