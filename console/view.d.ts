// The console's own types. The types of the API's responses are generated, in types.d.ts.

/** The kinds of value in a sample. */
type Series = "depths" | "arrivals" | "moved";

/** The agent's state at one poll. The pages are drawn from it. */
interface Snapshot {
  status: Status;
  user: User;
  routes: Route[];
  samples: Sample[];
  /** The milliseconds from one sample to the next. */
  interval: number;
}

/** The query parameters of a request. */
type Params = Record<string, string | number | boolean | string[] | undefined>;

/** The content of an element. A false value draws nothing. */
type Child = Node | string | false | null | undefined | Child[];

/** One page of the console. */
interface View {
  title: string;
  draw(snapshot: Snapshot): Child;
  /** Starts to fetch what the view shows beyond the snapshot, if that is out of date. */
  refresh?(snapshot: Snapshot): void;
  /** Abandons any fetch, since the user has left the page. */
  stop?(): void;
}

/** What came of an action. */
interface Outcome {
  /** `well` for success, `slow` for a partial one, `down` for failure, and `idle` for neither. */
  health: string;
  text: string | string[];
}
