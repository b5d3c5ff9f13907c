// What a hook may return or throw.

/** An answer with a reason. The partner sees the reason too, so keep secrets out of it. */
export class Decision extends Error {
  result = "close";
}

/** The message becomes a dead letter, without the exit's changes. */
export class Reject extends Decision {
  result = "reject";
}

/** The channel pauses, and the exit gets the same message again in a second. */
export class Pause extends Decision {
  result = "pause";
}

/** A security exit does not accept the partner. */
export class Refuse extends Decision {
  result = "refuse";
}

/** The channel closes, and then reconnects. The message stays on its transmission queue. */
export class Close extends Decision {}

/** This end accepts the partner. */
export class Accept {
  /** @param {string} [user] The channel's user from now on. */
  constructor(user) {
    // Otherwise `new Accept(users[name])` would accept a partner who is not among the users.
    if (arguments.length > 0 && typeof user !== "string") {
      throw new TypeError("the user must be a string");
    }
    this.user = user;
  }
}

/** Sends a token to the partner's security exit. */
export class Send {
  result = "send";

  /** @param {Uint8Array} token Up to 32 KiB. */
  constructor(token) {
    this.token = token;
  }
}

/** Sends a token, and refuses the partner if it does not send a token back. */
export class Ask extends Send {
  result = "ask";
}

/** Tries the put again. */
export class Retry {
  /** @param {number} [milliseconds] Up to a day. The default is `put_retry_interval`. */
  constructor(milliseconds) {
    this.milliseconds = milliseconds;
  }
}

/** Tries the put one last time. If it fails, the message becomes a dead letter. */
export class GiveUp {
  result = "give_up";
}
