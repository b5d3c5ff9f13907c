#![no_main]
xmitq_fuzz::drive!(FRAMES);
