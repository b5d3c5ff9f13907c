#![no_main]
xmitq_fuzz::drive!(xmitq_core::wire::fuzz);
