//! Every key of the configuration, and the tables that accept it.
//!
//! A key is spelled once, in the first list that has it. That entry defines a `Key` constant, and a
//! table can be read only with such a constant. So no key can be read without also being accepted
//! somewhere and offered as a suggestion.

use std::fmt;

/// A key of a TOML table, in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(&'static str);

impl Key {
    pub fn as_str(self) -> &'static str {
        self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// Whether `word`, which is in lower case, is one of `keys`.
pub fn contains(keys: &[Key], word: &str) -> bool {
    keys.iter().any(|key| key.0 == word)
}

/// Defines lists of keys. An entry `NAME = "name"` also defines the key, and a bare `NAME` refers
/// to one that is defined in another list.
macro_rules! keys {
    ($($(#[$doc:meta])* $list:ident: [$($key:ident $(= $word:literal)?),* $(,)?];)*) => {$(
        $($(pub const $key: Key = Key($word);)?)*

        $(#[$doc])*
        pub const $list: &[Key] = &[$($key),*];
    )*};
}

keys! {
    /// The top level of an agent's file.
    AGENT_FILE_KEYS: [
        NAME = "name",
        LISTEN = "listen",
        DATA_DIR = "data_dir",
        EXITS_DIR = "exits_dir",
        CLIENT_MEMORY = "client_memory",
        INCLUDE = "include",
        DEAD_LETTER_QUEUE = "dead_letter_queue",
        DEFAULT_TRANSMISSION_QUEUE = "default_transmission_queue",
        MAX_HOPS = "max_hops",
        DEDUPE_WINDOW = "dedupe_window",
        HISTORY = "history",
        TLS = "tls",
        QUEUE = "queue",
        CHANNEL = "channel",
        ACCESS = "access",
        TOPICS = "topics",
        SUBSCRIPTION = "subscription",
        FOLDER = "folder",
        AMQP = "amqp",
        HTTP = "http",
        STORE = "store",
        CLUSTER = "cluster",
        IBM = "ibm",
    ];
    /// The top level of a file that `include` names.
    INCLUDED_FILE_KEYS: [QUEUE, CHANNEL, ACCESS, SUBSCRIPTION, FOLDER];
    /// `[tls]`, and any other `tls` table.
    TLS_KEYS: [CERT = "cert", KEY = "key", CA = "ca", CRL = "crl"];
}

keys! {
    /// `[[queue]]`, of any type.
    QUEUE_COMMON_KEYS: [NAME, TYPE = "type"];
    /// The types of queue that hold messages.
    STORING_QUEUE_KEYS: [MAX_DEPTH = "max_depth", MAX_MESSAGE_SIZE = "max_message_size"];
    LOCAL_QUEUE_KEYS: [MAX_DELIVERIES = "max_deliveries", CLUSTER, WEIGHT = "weight"];
    REMOTE_QUEUE_KEYS: [
        REMOTE_QUEUE = "remote_queue",
        REMOTE_MANAGER = "remote_manager",
        TRANSMISSION_QUEUE = "transmission_queue",
    ];
    ALIAS_QUEUE_KEYS: [TARGET = "target"];
    TOPIC_QUEUE_KEYS: [TOPIC = "topic"];
    /// The types that programs put to, which are all but topic queues.
    PUT_QUEUE_KEYS: [DEDUPE_SCOPE = "dedupe_scope"];
    /// The types at which a message's journey ends.
    FINAL_QUEUE_KEYS: [ALLOW_ENCODED = "allow_encoded"];
}

/// Returns all the keys of `[[queue]]`.
pub fn queue_keys() -> Vec<Key> {
    [
        QUEUE_COMMON_KEYS,
        STORING_QUEUE_KEYS,
        LOCAL_QUEUE_KEYS,
        REMOTE_QUEUE_KEYS,
        ALIAS_QUEUE_KEYS,
        TOPIC_QUEUE_KEYS,
        PUT_QUEUE_KEYS,
        FINAL_QUEUE_KEYS,
    ]
    .concat()
}

keys! {
    /// `[[channel]]`, of any type.
    CHANNEL_COMMON_KEYS: [NAME, TYPE, TLS, HEARTBEAT = "heartbeat"];
    /// A channel between two agents.
    PARTNER_CHANNEL_KEYS: [
        PARTNER = "partner",
        PARTNER_CERT_NAME = "partner_cert_name",
        LISTED_ONLY = "listed_only",
        START = "start",
        IDLE_DISCONNECT = "idle_disconnect",
        BATCH_SIZE = "batch_size",
        WINDOW = "window",
        MAX_MESSAGE_SIZE,
        MAX_RATE = "max_rate",
        SCHEDULE = "schedule",
        TIME_ZONE = "time_zone",
    ];
    /// An entry of a channel's `schedule`.
    SCHEDULE_KEYS: [
        DAYS = "days",
        HOURS = "hours",
        MAX_RATE,
        MIN_PRIORITY = "min_priority",
        PAUSED = "paused",
    ];
    CLIENT_CHANNEL_KEYS: [
        REQUIRE_CERTIFICATE = "require_certificate",
        MAX_CONNECTIONS = "max_connections",
    ];
    /// The end of a channel that opens the connection.
    CONNECTING_END_KEYS: [
        CONNECT = "connect",
        PROXY = "proxy",
        RECONNECT_MIN = "reconnect_min",
        RECONNECT_MAX = "reconnect_max",
    ];
    SENDING_END_KEYS: [TRANSMISSION_QUEUE];
    RECEIVING_END_KEYS: [
        ALLOW_QUEUES = "allow_queues",
        USER = "user",
        PUT_AUTHORITY = "put_authority",
        PUT_RETRIES = "put_retries",
        PUT_RETRY_INTERVAL = "put_retry_interval",
        RETRY_EXIT = "retry_exit",
    ];
    /// The exits that either end may have.
    CHANNEL_EXIT_KEYS: [
        SECURITY_EXIT = "security_exit",
        MESSAGE_EXITS = "message_exits",
        SEND_RECEIVE_EXITS = "send_receive_exits",
        SEND_EXITS = "send_exits",
        RECEIVE_EXITS = "receive_exits",
    ];
}

/// Returns all the keys of `[[channel]]`.
pub fn channel_keys() -> Vec<Key> {
    [
        CHANNEL_COMMON_KEYS,
        PARTNER_CHANNEL_KEYS,
        CLIENT_CHANNEL_KEYS,
        CONNECTING_END_KEYS,
        SENDING_END_KEYS,
        RECEIVING_END_KEYS,
        CHANNEL_EXIT_KEYS,
    ]
    .concat()
}

keys! {
    /// The keys of `[cluster]` that no `[[channel]]` has.
    CLUSTER_OWN_KEYS: [
        NAME,
        ADDRESS = "address",
        REPOSITORIES = "repositories",
        MEMBERS = "members",
        REROUTE_AFTER = "reroute_after",
        MAX_DEPTH,
        INBOUND_MESSAGE_EXITS = "inbound_message_exits",
    ];
    /// The keys of `[cluster]` that apply to both ends of its channels.
    CLUSTER_CHANNEL_KEYS: [
        TLS,
        HEARTBEAT,
        PARTNER_CERT_NAME,
        IDLE_DISCONNECT,
        BATCH_SIZE,
        WINDOW,
        MAX_MESSAGE_SIZE,
        MAX_RATE,
        PROXY,
        RECONNECT_MIN,
        RECONNECT_MAX,
    ];
}

/// Returns all the keys of `[cluster]`.
pub fn cluster_keys() -> Vec<Key> {
    [CLUSTER_OWN_KEYS, CLUSTER_CHANNEL_KEYS, RECEIVING_END_KEYS, CHANNEL_EXIT_KEYS].concat()
}

keys! {
    /// A `[[folder]]` whose files are sent.
    SEND_FOLDER_KEYS: [
        SEND = "send",
        PATTERN = "pattern",
        TO,
        MOVE_TO = "move_to",
        SETTLE_TIME = "settle_time",
    ];
    /// A `[[folder]]` that receives files.
    RECEIVE_FOLDER_KEYS: [
        RECEIVE = "receive",
        INTO = "into",
        IF_EXISTS = "if_exists",
        RELAYS = "relays",
        MODE = "mode",
    ];
}

/// Returns all the keys of `[[folder]]`.
pub fn folder_keys() -> Vec<Key> {
    [SEND_FOLDER_KEYS, RECEIVE_FOLDER_KEYS].concat()
}

keys! {
    /// The keys of an exit's table that the agent reads. All others are the exit's settings.
    EXIT_KEYS: [
        NAME,
        ISOLATE = "isolate",
        TIMEOUT = "timeout",
        HOST = "host",
        ABI = "abi",
        FUNCTION = "function",
    ];
    /// The keys that only an exit with IBM's interface may have.
    IBM_EXIT_KEYS: [FUNCTION, DATA = "data"];
    /// An exit's `isolate`, if that is a table.
    ISOLATE_KEYS: [READ = "read", WRITE = "write", NETWORK = "network", MEMORY = "memory", ENV];
    /// The key of the exit `route` whose value is not text.
    ROUTE_KEYS: [RULES = "rules"];
    /// One of the rules of the exit `route`.
    ROUTE_RULE_KEYS: [WHEN = "when", TO = "to", SET = "set", REJECT = "reject"];
    /// A table that says where a secret is kept.
    SECRET_KEYS: [ENV = "env", FILE = "file"];

    /// `[[access]]`.
    ACCESS_KEYS: [
        USER,
        PASSWORD_HASH = "password_hash",
        PUT = "put",
        GET = "get",
        BROWSE = "browse",
        PUBLISH = "publish",
        SUBSCRIBE = "subscribe",
        CONTEXT = "context",
        ADMIN = "admin",
    ];

    /// `[topics]`.
    TOPICS_KEYS: [
        MAX_DEPTH,
        MAX_MESSAGE_SIZE,
        MAX_DELIVERIES,
        WHEN_FULL = "when_full",
        DEDUPE_SCOPE,
        WARN_DEPTH = "warn_depth",
        WARN_AGE = "warn_age",
    ];
    /// `[[subscription]]`.
    SUBSCRIPTION_KEYS: [NAME, TOPIC, SELECTOR = "selector", QUEUE, WHEN_FULL];

    /// `[amqp]` and `[http]`.
    LISTENER_KEYS: [
        LISTEN,
        TLS,
        ANONYMOUS = "anonymous",
        REQUIRE_CERTIFICATE,
        MAX_CONNECTIONS,
        IDLE_TIMEOUT = "idle_timeout",
    ];
    HTTP_ONLY_KEYS: [HOSTS = "hosts", SESSION_TIMEOUT = "session_timeout"];

    /// `[store]`.
    HISTORY_KEYS: [KEEP = "keep", MAX_SIZE = "max_size"];
    STORE_KEYS: [
        CREATE = "create",
        POSTGRES = "postgres",
        TLS,
        TAKEOVER_AFTER = "takeover_after",
        SCHEMA_PREFIX = "schema_prefix",
    ];

    /// `[ibm]`.
    IBM_KEYS: [BROKER = "broker", STREAMS = "streams", MODEL_QUEUES = "model_queues", TOPIC];
    /// `[[ibm.topic]]`.
    IBM_TOPIC_KEYS: [NAME, TOPIC];

    /// The top level of a client's file.
    CLIENT_FILE_KEYS: [
        CONNECT,
        PROXY,
        PARTNER,
        CHANNEL,
        USER,
        PASSWORD = "password",
        TLS,
        PARTNER_CERT_NAME,
        HEARTBEAT,
        EXITS_DIR,
        SECURITY_EXIT,
        SEND_RECEIVE_EXITS,
        SEND_EXITS,
        RECEIVE_EXITS,
    ];
}
