// The JSON that the HTTP API returns. This file is generated from the Rust types with
// `REGENERATE=1 cargo test -p xmitq-http generated`, so do not edit it.

/** A message that holds up a channel. `channel skip` on this agent makes it a dead letter. */
type Blocker = {
  /** The queues of this agent that the message is waiting for. It is empty if an exit holds the message. */
  queues: Array<string>;
};

/** The kind of body: `bytes`, `text`, `empty`, `map`, `stream`, `object` or `value`. A kind that this version of xmitq does not recognise is shown as a number. */
type BodyKind = string | number;

/** A message on a queue. */
type BrowsedMessage = Message & {
  /** Names this message on this queue, even if it has no id or shares its id with others. */
  position: string;
  /** The body as text, if it is in a character set other than UTF-8. */
  text?: string;
};

/** The status of a channel. */
type Channel = {
  name: string;
  type: string;
  state: ChannelState;
  /** When the channel entered its current state. */
  since: string;
  partner: string;
  transmission_queue: string | null;
  /** The user that the current connection acts as, which is set by the security exit or by the channel's configuration. */
  user: string | null;
  /** How many clients are connected. Null unless this is a client channel. */
  connections: number | null;
  /** How many messages the channel has transferred since the agent started. Between agents, a message counts only when its transfer is complete. */
  messages: number;
  /** The total size of the transferred messages, in bytes. */
  bytes: number;
  /** How many messages were sent, but not yet confirmed by the partner. */
  in_doubt: number;
  /** How many times the channel has reconnected since the agent started. */
  reconnections: number;
  /** The number of seconds until the channel retries, or null if it is not waiting to retry. */
  next_retry_s: number | null;
  /** Why the channel is not transferring messages. Null if the channel is healthy. */
  reason: string | null;
  blocker: Blocker | null;
  transfer: Transfer | null;
  /** How many bytes per second have crossed in the last 5 seconds, in the direction of the messages and after exits. Null unless the channel is connected to a partner. */
  bytes_per_s: number | null;
  /** The limit on `bytes_per_s` that is in force, from either end. Null if there is none. */
  max_rate: number | null;
  /** The network's round-trip time, in seconds. Null if it has not been measured. */
  round_trip_s: number | null;
  /** An estimate of how many seconds the waiting messages need to cross at the current rate. Null at a receiving end, and while no messages are moving. */
  backlog_s: number | null;
  /** Says which messages are waiting because of a `schedule`, and until when. Null if none have to wait. This is not a problem, so the channel stays healthy. */
  waiting: string | null;
  /** When the wait that `waiting` describes ends. Null if there is no wait, or if it never ends. */
  waiting_until: string | null;
  /** The exits that are loaded for the channel. If the channel is not connected, these are the exits that its next connection will use. */
  exits: Array<Exit>;
};

type ChannelState = "inactive" | "connecting" | "running" | "paused" | "retrying" | "stopping" | "stopped";

/** The cluster that this agent is a member of. */
type Cluster = {
  name: string;
  /** The members of the cluster, including this agent. A removed member stays in the list while messages are waiting to be sent to it. */
  members: Array<Member>;
};

/** The message's context: which user put the message, from which application, and when. */
type Context = {
  user: string | null;
  /** The accounting token, in hexadecimal. */
  accounting_token: string | null;
  identity_data: string | null;
  put_application_type: string | null;
  put_application: string | null;
  put_time: string | null;
  origin_data: string | null;
};

/** Why a message became a dead letter, and what its destination was. */
type DeadLetter = {
  /** The reason code, such as `queue_full`. */
  reason: string;
  /** An explanation of the reason, for people to read. */
  detail: string;
  /** The queue that the message was addressed to. */
  queue: string | null;
  /** The agent that the message was addressed to. */
  manager: string | null;
  /** The channel that could not deliver the message, or null if no channel was involved. */
  channel: string | null;
  /** When the message became a dead letter. */
  time: string | null;
  /** The names of the channel's message exits, if the message has not passed through them yet. */
  exits: Array<string>;
};

/** The dead letters that have the same reason and the same destination. */
type DeadLetterGroup = {
  reason: string;
  /** Where the messages were going. It is empty if that is not known. */
  destination: string;
  count: number;
  /** When the oldest of them became a dead letter. */
  oldest: string | null;
  /** The explanation of one of them. */
  detail: string;
};

/** The dead letters, counted by reason and destination. */
type DeadLetterGroups = {
  /** How many messages are on the dead-letter queue. */
  total: number;
  /** How many dead letters have each reason. */
  reasons: Record<string, number>;
  /** At most 1,000 groups, the largest first. If there are more, their dead letters are still counted in `total` and `reasons`. */
  groups: Array<DeadLetterGroup>;
};

/** A queue, as QUEUE or QUEUE@AGENT, or null if the message has no destination. */
type Destination = string | null;

type EventKind = "put" | "sent" | "arrived" | "got" | "expired" | "dead_letter" | "moved" | "discarded";

/** The status of an exit that is loaded for a channel. */
type Exit = ExitCounters & {
  name: string;
  kind: string;
  version: string | null;
  /** The file that the exit was loaded from. Null for a built-in exit. */
  path: string | null;
  /** The SHA-256 hash of the exit's file at the time it was loaded, even if the file has changed since. Null for a built-in exit. */
  sha256: string | null;
  /** Whether the exit runs in a helper process, separate from the agent. */
  isolated: boolean;
  /** Whether the exit runs in a sandbox. */
  confined?: boolean;
  /** For people: what the sandbox allows, or why the exit is unconfined. Null for a built-in exit. */
  confinement: string | null;
  /** The ids of the keys that a built-in exit has. The key that is in use comes first. */
  keys: Array<string>;
};

/** Counters for an exit, since the exit was loaded. */
type ExitCounters = {
  /** How many times the exit has been called. */
  calls: number;
  /** The total time that the channel has waited for the exit, in seconds. */
  seconds: number;
  /** How many times the exit crashed, hung or closed the channel. */
  failures: number;
  /** How many messages and connections the exit has rejected. */
  rejections: number;
};

type FileDirection = "send" | "receive";

type FileState = "running" | "failed" | "waiting" | "cancelled" | "done";

/** The transfer of one file to one destination. */
type FileTransfer = {
  /** The id is the same at both ends, and for all destinations of the file. */
  id: string;
  direction: FileDirection;
  /** The file's path within its folder. A byte that is not UTF-8 is written as `\xNN`. */
  name: string;
  /** The address that the file is sent to, or the agent that it comes from. */
  partner: string;
  state: FileState;
  /** The file's size, in bytes. */
  size: number;
  /** How many bytes the receiver has stored. */
  bytes: number;
  /** How many bytes per second have been stored in the last 5 seconds. Null unless the transfer is running. */
  bytes_per_s: number | null;
  /** An estimate of how many seconds the rest will take. Null while no bytes are moving. */
  left_s: number | null;
  /** Why the transfer is waiting, has failed or was cancelled. Null if there is nothing to tell. */
  cause: string | null;
  /** The SHA-256 hash of the file. Null until it is known. */
  sha256: string | null;
};

/** The agent's file transfers. A file counts once for each of its destinations. */
type Files = {
  /** How many files are being sent, or are waiting to be sent or confirmed. */
  sending: number;
  /** How many files have partly arrived. */
  receiving: number;
  /** How many files this agent has failed to send, and has not sent since. */
  failed: number;
  /** How many bytes of the files in `sending` have not been confirmed yet. */
  bytes_left: number;
  /** How many files their destinations have confirmed since the agent started. */
  sent: number;
  /** The total size of the files in `sent`, in bytes. */
  sent_bytes: number;
  /** How many files have been received since the agent started. */
  received: number;
  /** The total size of the files in `received`, in bytes. */
  received_bytes: number;
  /** How many attempts to send or receive a file have failed since the agent started. */
  failures: number;
  /** Up to 10 transfers that have not finished. Those that are running come first. */
  transfers: Array<FileTransfer>;
};

/** The response to a liveness or readiness probe that succeeded. */
type Health = {
  status: "ok";
};

/** The path of one copy of a message, across all agents. */
type Journey = {
  /** The message's id. It is null if a search by correlation id has found a message whose id is too long to be recorded. */
  id: string | null;
  /** For a file, how many of its messages have gone this way. The events are those of the latest. */
  file_parts: number | null;
  before: Whereabouts | null;
  events: Array<TraceEvent>;
  /** Where the copy is now, or why that is not known. */
  now: Whereabouts;
};

/** Messages that are leased to the client, and hidden from other consumers until the lease ends. */
type LeasedMessages = {
  /** The token that identifies the lease. Use it to acknowledge, release or renew the lease. */
  lease: string;
  /** When the messages return to their queue, unless the lease is acknowledged or renewed first. */
  expires: string;
  messages: Array<Message>;
};

/** A group of messages that could not be moved or discarded, all for the same reason. */
type LeftBehind = {
  reason: string;
  count: number;
  /** Why the first message in the group could not be moved or discarded. */
  detail: string;
};

/** The status of an AMQP or HTTP listener. */
type Listener = {
  protocol: string;
  address: string;
  tls: boolean;
  connections: number;
  /** How many messages the listener has sent and received since the agent started. */
  messages: number;
  bytes: number;
  /** Why the listener is refusing connections. Null if the listener is healthy. */
  reason: string | null;
};

/** The status of a member of the cluster. */
type Member = {
  name: string;
  address: Array<string>;
  repository: boolean;
  state: MemberState;
  /** Whether messages have waited longer than `reroute_after` for this member, and the member has not responded since. */
  unreachable: boolean;
  /** The transmission queue for this member. Null until there has been a message for the member. */
  transmission_queue: string | null;
  /** How many messages are waiting to be sent to the member. */
  waiting: number;
  /** The queues that the member offers to the cluster. */
  queues: Array<Offer>;
};

/** The state of a cluster member. Other members avoid choosing a `suspended` member. A `draining` member is suspended, and also passes the messages on its cluster queues to other members. */
type MemberState = "active" | "suspended" | "draining" | "removed";

/** A message, with the size of its body. */
type Message = MessageFields & {
  /** The size of the whole body, in bytes. */
  size: number;
  /** Whether the body was truncated to `max_body` bytes. */
  truncated?: boolean;
};

/** A message. An optional field is omitted if it does not apply to the message. */
type MessageFields = {
  id: string | null;
  /** The body as text. Present only if the body is valid UTF-8. */
  body?: string;
  /** The body, encoded in Base64. Present only if the body is not valid UTF-8. */
  body_base64?: string;
  /** The priority, from 0 to 9. Messages with a higher priority are delivered first. */
  priority: number;
  persistent: boolean;
  correlation_id: string | null;
  /** The queue to send replies to, as QUEUE or QUEUE@AGENT. */
  reply_to: string | null;
  properties: Record<string, unknown>;
  /** How many times the message was delivered from this queue before, without being acknowledged. */
  delivery_count: number;
  /** Whether `delivery_count` is greater than 0. */
  redelivered: boolean;
  /** The partner agent that sent the message to this agent, or null if it did not arrive on a channel. */
  received_from: string | null;
  /** How many channels the message has crossed. */
  hops: number;
  context: Context;
  /** The type of each property, keyed by the property's name. */
  property_types?: Record<string, string>;
  body_kind: BodyKind;
  /** The decoded contents of the body, if `body_kind` is `map`, `stream` or `value`. */
  values?: unknown;
  /** The topic that the message was published to. */
  topic?: string;
  /** Whether this is a retained publication. */
  retained?: boolean;
  /** The topic to publish replies to. */
  reply_topic?: string;
  type?: string;
  content_type?: string;
  /** IBM MQ's name for the format of the body, such as `MQSTR`. */
  format?: string;
  charset?: string;
  /** The id of the message group that the message belongs to. */
  group?: string;
  /** The message's sequence number within its group. */
  sequence?: number;
  /** Whether this is the last message of its group. */
  last_in_group?: boolean;
  /** For a report message, the IBM MQ feedback code that says what happened to the original message. */
  feedback?: number;
  /** When the message expires. */
  expiry?: string;
  /** The earliest time at which a consumer can get the message. */
  delivery_time?: string;
  /** When the message was created, according to its producer. For the time that the agent recorded, see `context.put_time`. */
  created?: string;
  /** The queue that the message is being sent to. Present only for a message on a transmission queue. */
  destination?: Destination;
  /** Whether the message is in doubt: sent, but not yet confirmed by the partner. Present only for a message on a transmission queue. */
  in_doubt?: boolean;
  dead_letter?: DeadLetter;
};

/** The first eight states say where a message is, or how it ended. The others say why that is not known. */
type MessageState = "waiting" | "leased" | "in_doubt" | "dead_letter" | "delivered" | "expired" | "discarded" | "gone" | "unreachable" | "not_permitted" | "too_old" | "no_history" | "no_record";

/** The result of a channel command. */
type Notes = {
  /** What the command did, with one note for each partner that has something to report. */
  notes: Array<string>;
};

/** A queue that a member offers to its cluster. */
type Offer = {
  name: string;
  weight: number;
  put_inhibited: boolean;
};

/** One page of a queue's messages. */
type Page = {
  /** The value to send as `cursor` for the next page, or null at the end of the queue. A page can be empty even if more pages follow. */
  next: string | null;
  /** About how many messages were looked at to find these. */
  examined: number;
  messages: Array<BrowsedMessage>;
};

/** Why a request failed. */
type Problem = {
  /** A stable reason code for programs, such as `queue_full`. Later versions may add codes. */
  reason: string;
  /** An explanation for people: what went wrong, and how to fix it. */
  detail: string;
};

/** The status of a queue. */
type Queue = {
  name: string;
  type: string;
  /** How many messages are on the queue. */
  depth: number;
  /** How long the oldest message has been on the queue, in seconds. Null if the queue is empty. */
  oldest_age_s: number | null;
  /** How many programs and channels are getting messages from the queue. */
  consumers: number;
  put_inhibited: boolean;
  get_inhibited: boolean;
  /** The most messages that the queue can contain, or null if there is no limit. */
  max_depth: number | null;
  /** How many messages have arrived on the queue since the store was opened. */
  arrivals: number;
  /** How many messages have left the queue since the store was opened. */
  departures: number;
  /** How many non-persistent messages were lost in the last restart, or through broken connections since then. */
  dropped: number;
};

/** The result of a put or a publication. */
type Receipt = {
  /** The message's id. If the dedupe key was used before, this is the id of the original message, or null if xmitq 0.1.0 stored the key. */
  id: string | null;
  /** Whether the dedupe key was used before, so that the message was not stored again. */
  repeated: boolean;
  /** Whether at least one subscription received the publication. */
  heard?: boolean;
};

/** The result of moving or discarding messages. */
type Repaired = {
  /** How many messages were moved or discarded. */
  done: number;
  /** The selected messages that could not be moved or discarded, grouped by reason. */
  left: Array<LeftBehind>;
  /** The requested ids that match no message. */
  missing: Array<string>;
  /** Whether this was a dry run, which changes nothing. */
  dry_run: boolean;
  /** After a dry run, send this as the parameter `through` to leave out any message that arrives later. */
  through: string;
};

/** One destination of a remote queue or an alias. */
type Route = {
  /** The name of the remote queue or alias. */
  name: string;
  /** The queue on this agent that stores the messages. */
  queue: string;
  /** The queue to which the messages are finally delivered. */
  destination: string;
};

type Routes = {
  routes: Array<Route>;
};

/** The queue depths and message rates at one moment. */
type Sample = {
  /** When the sample was taken, in milliseconds since 1970 (Unix time). */
  time: number;
  /** The number of messages on each queue, by queue name. */
  depths: Record<string, number>;
  /** The messages that arrived per second, by queue name. */
  arrivals: Record<string, number>;
  /** The messages that each channel moved per second. Each key is the channel name, a space and the partner name. */
  moved: Record<string, number>;
  /** If true, every value that the sample omits is zero. If false, the sample also omits the smallest values, to limit its size. */
  complete: boolean;
};

type Samples = {
  /** The number of seconds between samples. */
  interval_s: number;
  samples: Array<Sample>;
};

/** A session that has just begun. */
type Session = {
  /** Send this in place of a password, as `Authorization: Bearer TOKEN`. */
  token: string;
  /** When the session ends, unless something ends it sooner. */
  expires: string;
};

/** The current status of an agent. */
type Status = {
  name: string;
  store: "embedded" | "postgres";
  /** Whether the store is open. If it is not, `queues` is empty, and `standby` or `warnings` gives the reason. */
  store_open: boolean;
  /** If this agent is a healthy standby that is waiting to take over, this says which agent with the same name is active. Otherwise it is null. */
  standby: string | null;
  /** The free space on the disk, in bytes. */
  disk_free: number | null;
  /** The name of the dead-letter queue. If `dead_letter_queue = false`, this is the queue that stores undeliverable messages instead. */
  dead_letter_queue: string;
  queues: Array<Queue>;
  channels: Array<Channel>;
  subscriptions: Array<Subscription>;
  listeners: Array<Listener>;
  cluster: Cluster | null;
  /** The transmission queues that have messages in doubt, but no channel that can resolve them. */
  stranded: Array<StrandedQueue>;
  files: Files;
  /** Problems that need attention and are not specific to one channel. */
  warnings: Array<string>;
};

/** A transmission queue that has messages in doubt, but no channel that can resolve them. */
type StrandedQueue = {
  queue: string;
  /** How many messages were sent, but not confirmed by the partner. */
  in_doubt: number;
  /** The channel that sent the messages, or null if the store has no record of it. */
  channel: string | null;
  /** The partner of that channel, or null if the store has no record of it. */
  partner: string | null;
};

/** The status of a subscription. */
type Subscription = {
  name: string;
  /** `plain`, `shared`, `durable` or `durable_shared`, or `defined` for a subscription that is defined in the configuration. */
  type: string;
  topic: string;
  selector: string | null;
  queue: string;
  /** The user that the subscription belongs to. Null for a subscription that is defined in the configuration. */
  user: string | null;
  /** How many messages are waiting. Null for a subscription that is defined in the configuration. */
  depth: number | null;
  /** How long the oldest message has been waiting, in seconds. Null if no message is waiting, or if the subscription is defined in the configuration. */
  oldest_age_s: number | null;
  /** How many consumers are attached. Null for a subscription that is defined in the configuration. */
  consumers: number | null;
};

/** What is known about the messages that a query has found. */
type Trace = {
  /** One journey for each copy of each message, oldest first. It is empty if nothing is known. */
  journeys: Array<Journey>;
  /** What limits this answer, such as how far back the history goes. Each note is for people to read. */
  notes: Array<string>;
};

/** One thing that happened to a message. */
type TraceEvent = {
  /** The agent on which it happened. */
  manager: string;
  /** When it happened, by that agent's clock. */
  time: string;
  event: EventKind;
  /** The queue that the message was put on, or taken from. */
  queue: string | null;
  channel: string | null;
  /** The user who put, got, moved or discarded the message. A partner does not reveal its users. */
  user: string | null;
  /** A word for the cause, such as `queue_full` or `replayed`. */
  reason: string | null;
  /** The agent at the other end of the channel. */
  partner: string | null;
  /** The address that the message was on its way to. */
  destination: string | null;
};

/** The progress of a large message. */
type Transfer = {
  /** How many bytes of the body have been sent or received, including on earlier connections. */
  bytes: number;
  /** The size of the body in bytes, after the sending end's message exits. */
  size: number;
};

/** The user that the request is authenticated as. */
type User = {
  user: string;
  /** Whether the request had neither a password nor a certificate. */
  anonymous: boolean;
  /** Whether the user has the `admin` permission. */
  admin: boolean;
};

/** Where a message is, or why a trace can follow it no further. */
type Whereabouts = {
  state: MessageState;
  /** The agent that this is about. */
  manager: string;
  /** The same, for people to read. */
  detail: string;
};
