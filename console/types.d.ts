// What the console reads of the answers that docs/openapi.json describes.

interface Status {
  name: string;
  store_open: boolean;
  standby: string | null;
  disk_free: number | null;
  dead_letter_queue: string;
  queues: Queue[];
  channels: Channel[];
  subscriptions: Subscription[];
  listeners: Listener[];
  cluster: { name: string; members: Member[] } | null;
  warnings: string[];
}

interface Member {
  name: string;
  address: string[];
  repository: boolean;
  state: string;
  unreachable: boolean;
  transmission_queue: string | null;
  waiting: number;
  queues: { name: string; weight: number; put_inhibited: boolean }[];
}

interface Queue {
  name: string;
  type: string;
  depth: number;
  max_depth: number | null;
  oldest_age_s: number | null;
  consumers: number;
  put_inhibited: boolean;
  get_inhibited: boolean;
}

interface Channel {
  name: string;
  type: string;
  state: string;
  since: string;
  partner: string;
  transmission_queue: string | null;
  user: string | null;
  connections: number | null;
  messages: number;
  bytes: number;
  in_doubt: number;
  reconnections: number;
  next_retry_s: number | null;
  reason: string | null;
  exits: Exit[];
}

interface Exit {
  name: string;
  kind: string;
  version: string | null;
  path: string | null;
  sha256: string | null;
  isolated: boolean;
  keys: string[];
  calls: number;
  seconds: number;
  failures: number;
  rejections: number;
}

interface Subscription {
  name: string;
  type: string;
  topic: string;
  queue: string;
  depth: number | null;
}

interface Listener {
  protocol: string;
  address: string;
  tls: boolean;
  connections: number;
  messages: number;
  reason: string | null;
}

interface Route {
  name: string;
  queue: string;
  destination: string | null;
}

interface User {
  user: string;
  anonymous: boolean;
  admin: boolean;
}

type Series = "depths" | "arrivals" | "moved";
type Sample = { time: number; complete: boolean } & Record<Series, Record<string, number>>;

/** All that the pages are drawn from. */
interface Picture {
  status: Status;
  user: User;
  routes: Route[];
  samples: Sample[];
  interval: number;
}

interface Message {
  id: string | null;
  body?: string;
  body_base64?: string;
  size: number;
  truncated?: boolean;
  priority: number;
  persistent: boolean;
  properties: Record<string, unknown>;
  values?: unknown;
  delivery_count: number;
  context: { user: string | null; put_application: string | null; put_time: string | null };
  correlation_id: string | null;
  reply_to: string | null;
  received_from: string | null;
  destination?: string | null;
  in_doubt?: boolean;
  topic?: string;
  content_type?: string;
  expiry?: string;
  delivery_time?: string;
  dead_letter?: DeadLetter;
}

interface DeadLetter {
  reason: string;
  detail: string;
  queue: string | null;
  manager: string | null;
  channel: string | null;
  time: string | null;
}

interface Repaired {
  done: number;
  left: { reason: string; count: number; detail: string }[];
  missing: string[];
}

type Params = Record<string, string | number | boolean | undefined>;
type Child = Node | string | false | null | undefined | Child[];

interface View {
  title: string;
  draw(picture: Picture): Child;
  /** Reads what the view shows beyond the picture. */
  refresh?(): Promise<void>;
}
