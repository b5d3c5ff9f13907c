#![no_main]
xmitq_fuzz::drive!(xmitq_channel::fuzz);
