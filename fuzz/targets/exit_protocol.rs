#![no_main]
xmitq_fuzz::drive!(xmitq_exit_host::fuzz_protocol);
