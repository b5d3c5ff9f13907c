#![no_main]
xmitq_fuzz::drive!(xmitq_cli::fuzz);
