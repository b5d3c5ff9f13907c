// The JSON that the HTTP API returns. This file is generated from the Rust types with
// `REGENERATE=1 cargo test -p xmitq-http generated`, so do not edit it.

/** The name of the kind of body, or its number if this version has no name for it. */
type BodyKind = string | number;

type Channel = {
  name: string;
  type: string;
  state: ChannelState;
  /** When the channel entered its state. */
  since: string;
  partner: string;
  transmission_queue: string | null;
  /** The user of the current connection, as set by the security exit or the definition. */
  user: string | null;
  /** How many clients are connected. This is null unless it is a client channel. */
  connections: number | null;
  /** How many messages have been confirmed or settled since the agent started. */
  messages: number;
  bytes: number;
  in_doubt: number;
  /** How many connections have followed the first since the agent started. */
  reconnections: number;
  next_retry_s: number | null;
  /** Why no messages move. This is null when the channel is healthy. */
  reason: string | null;
  /** The exits that are loaded. If the channel is not connected, its next connection uses these. */
  exits: Array<Exit>;
};

type ChannelState = "inactive" | "connecting" | "running" | "paused" | "retrying" | "stopping" | "stopped";

type Cluster = {
  name: string;
  /** The list includes this agent. A removed member stays listed while messages wait for it. */
  members: Array<Member>;
};

/** Who put the message, and from where and when. */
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

/** Why a message became a dead letter, and where it was going. */
type DeadLetter = {
  reason: string;
  detail: string;
  queue: string | null;
  manager: string | null;
  /** The channel that gave up on the message, if one did. */
  channel: string | null;
  time: string | null;
  /** The channel's message exits, if the message has yet to go through them. */
  exits: Array<string>;
};

/** A queue, as QUEUE or QUEUE@MANAGER, or null if the message has no destination. */
type Destination = string | null;

type Exit = ExitCounters & {
  name: string;
  kind: string;
  version: string | null;
  /** The file that the exit was loaded from. This is null for a built-in exit. */
  path: string | null;
  /** The hash of the code that is running, even if the file has changed since. */
  sha256: string | null;
  isolated: boolean;
  /** The ids of a built-in exit's keys, starting with the key in use. */
  keys: Array<string>;
};

/** What an exit has done since it was loaded. */
type ExitCounters = {
  calls: number;
  seconds: number;
  /** How many times the exit crashed, hung or closed the channel. */
  failures: number;
  /** How many messages and connections the exit has rejected. */
  rejections: number;
};

/** The result of a probe that has passed. */
type Health = {
  status: "ok";
};

/** Messages that are held for the client. */
type LeasedMessages = {
  /** The token with which to acknowledge, release or renew the lease. */
  lease: string;
  /** When the messages return to their queue, unless the lease is acknowledged or renewed first. */
  expires: string;
  messages: Array<Message>;
};

/** The selected dead letters that stayed where they were for one reason. */
type LeftBehind = {
  reason: string;
  count: number;
  /** Why the first of them stayed. */
  detail: string;
};

type Listener = {
  protocol: string;
  address: string;
  tls: boolean;
  connections: number;
  /** How many messages have been sent and received since the agent started. */
  messages: number;
  bytes: number;
  /** Why the listener refuses connections. This is null when it is healthy. */
  reason: string | null;
};

type Member = {
  name: string;
  address: Array<string>;
  repository: boolean;
  state: MemberState;
  /** Whether messages have waited `reroute_after` for this member, with no response since. */
  unreachable: boolean;
  /** This is null until there has been a message for the member. */
  transmission_queue: string | null;
  /** How many messages wait to be sent to the member. */
  waiting: number;
  queues: Array<Offer>;
};

type MemberState = "active" | "suspended" | "draining" | "removed";

/** A message, with the size of its body. */
type Message = MessageFields & {
  /** The size of the whole body, in bytes. */
  size: number;
  /** Whether the body has been cut to `max_body`. */
  truncated?: boolean;
};

/** A message. An optional field is present only where it applies. */
type MessageFields = {
  id: string | null;
  /** The body, if it is UTF-8. */
  body?: string;
  /** The body, if it is not UTF-8. */
  body_base64?: string;
  priority: number;
  persistent: boolean;
  correlation_id: string | null;
  reply_to: string | null;
  properties: Record<string, unknown>;
  /** How many earlier gets from this queue were not acknowledged. */
  delivery_count: number;
  redelivered: boolean;
  /** The partner that the message came from at its last hop. */
  received_from: string | null;
  /** How many channels the message has crossed. */
  hops: number;
  context: Context;
  /** The type of each property, by name. */
  property_types?: Record<string, string>;
  body_kind: BodyKind;
  /** What a map, stream or value body holds. */
  values?: unknown;
  topic?: string;
  /** Whether this is a retained publication. */
  retained?: boolean;
  reply_topic?: string;
  type?: string;
  content_type?: string;
  /** IBM MQ's name for the format of the body, such as `MQSTR`. */
  format?: string;
  charset?: string;
  group?: string;
  /** The message's number within its group. */
  sequence?: number;
  /** Whether the message ends its group. */
  last_in_group?: boolean;
  /** In a report, IBM MQ's number for what happened. */
  feedback?: number;
  expiry?: string;
  delivery_time?: string;
  /** When the sender says that it made the message. The agent sets `put_time` in the context. */
  created?: string;
  /** Where the message is going, if it is on a transmission queue. */
  destination?: Destination;
  /** Whether the message is in doubt, if it is on a transmission queue. */
  in_doubt?: boolean;
  dead_letter?: DeadLetter;
};

/** The result of a command for a channel. */
type Notes = {
  /** What was done, for each partner where there is something to say. */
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
  /** The next page's `cursor`, or null at the end of the queue. An earlier page may be empty. */
  next: string | null;
  messages: Array<Message>;
};

/** Why a request has failed. */
type Problem = {
  /** A stable word, such as queue_full. Later versions may add words. */
  reason: string;
  /** For people: the cause, and the remedy. */
  detail: string;
};

type Queue = {
  name: string;
  type: string;
  depth: number;
  oldest_age_s: number | null;
  consumers: number;
  put_inhibited: boolean;
  get_inhibited: boolean;
  max_depth: number | null;
  /** How many messages have arrived since the store was opened. */
  arrivals: number;
  /** How many messages have left since the store was opened. */
  departures: number;
  /** Non-persistent messages lost to the last restart, or to a broken connection since. */
  dropped: number;
};

/** The result of a put or a publication. */
type Receipt = {
  /** For a repeat, the id of the first message; null if version 0.1.0 stored the key. */
  id: string | null;
  /** Whether the dedupe key had been seen before, so that nothing new was stored. */
  repeated: boolean;
  /** Whether a subscription has taken the publication. */
  heard?: boolean;
};

/** The result of replaying or discarding dead letters. */
type Repaired = {
  /** How many dead letters were replayed or discarded. */
  done: number;
  left: Array<LeftBehind>;
  /** Ids that no dead letter has. */
  missing: Array<string>;
  dry_run: boolean;
};

/** One destination of a remote queue or an alias. */
type Route = {
  /** The name of the remote queue or alias. */
  name: string;
  /** Where its messages are stored. */
  queue: string;
  /** Where its messages are finally delivered. */
  destination: string;
};

type Routes = {
  routes: Array<Route>;
};

/** The depths and rates at one moment. */
type Sample = {
  /** Milliseconds since 1970. */
  time: number;
  /** Depths, by queue. */
  depths: Record<string, number>;
  /** Messages a second, by queue. */
  arrivals: Record<string, number>;
  /** Messages a second, by channel and partner, with a space between. */
  moved: Record<string, number>;
  /** Whether only zeros are left out. */
  complete: boolean;
};

type Samples = {
  /** The seconds from one sample to the next. */
  interval_s: number;
  samples: Array<Sample>;
};

/** The state of an agent at one moment. */
type Status = {
  name: string;
  store: "embedded" | "postgres";
  /** While the store is not open, `queues` is empty, and `standby` or a warning says why. */
  store_open: boolean;
  /** Which agent of this name is active, if this one is healthy and waits to take over. */
  standby: string | null;
  /** The free space on the disk, in bytes. */
  disk_free: number | null;
  /** The dead-letter queue, or the queue that stands in for it if none is configured. */
  dead_letter_queue: string;
  queues: Array<Queue>;
  channels: Array<Channel>;
  subscriptions: Array<Subscription>;
  listeners: Array<Listener>;
  cluster: Cluster | null;
  /** Transmission queues that have messages in doubt, and no channel to settle them. */
  stranded: Array<StrandedQueue>;
  /** Problems that need attention and belong to no channel. */
  warnings: Array<string>;
};

/** A transmission queue that has messages in doubt, and no channel to settle them. */
type StrandedQueue = {
  queue: string;
  in_doubt: number;
  /** The channel that sent the messages, if the store has it on record. */
  channel: string | null;
  /** The partner of that channel, if the store has it on record. */
  partner: string | null;
};

type Subscription = {
  name: string;
  type: string;
  topic: string;
  selector: string | null;
  queue: string;
  /** This field and those after it are null for a subscription that the config file defines. */
  user: string | null;
  depth: number | null;
  oldest_age_s: number | null;
  consumers: number | null;
};

/** The user that a request comes from. */
type User = {
  user: string;
  /** Whether the request had neither a password nor a certificate. */
  anonymous: boolean;
  /** Whether the user has the `admin` permission. */
  admin: boolean;
};
