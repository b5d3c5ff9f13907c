#![no_main]
xmitq_fuzz::drive!(xmitq_amqp_protocol::fuzz::connection);
