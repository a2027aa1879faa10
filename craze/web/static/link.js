// The page's one WebSocket: it pairs or signs in, notices a dead link, and connects again.
// craze/web/pairing.py describes the first messages, and craze/web/messages.py the others.

/**
 * @typedef {Record<string, Record<string, string>>} Memory
 * @typedef {{type: "patch", visit: number, parts?: Record<string, [string, string]>,
 *   gone?: string[], memory?: Memory, title?: string}} Patch
 * @typedef {{type: "acted", id: string, error?: string, toast?: string, go?: string}} Acted
 * @typedef {Patch | Acted | {type: "pong", server: string} | {type: "paired", token: string}} Message
 * @typedef {object} Listener
 * @property {() => void} connected
 * @property {() => void} lost
 * @property {(reason: string) => void} refused The device must be paired.
 * @property {(message: Patch | Acted) => void} received
 */

const TOKEN = "craze.token";
const NOT_PAIRED = 4401;
const REFUSALS = [NOT_PAIRED, 4403, 4429];
const PING_MS = 10_000;
const ANSWER_MS = 6_000;
const SLOWEST_BYTES_PER_MS = 20;
const LONGEST_PAUSE_MS = 5_000;

/** A new challenge, with the page's signature on it and the one that craze must give.
 * @param {string} token */
async function challengeFor(token) {
  const { subtle } = crypto;
  const bytes = (/** @type {string} */ text) => new TextEncoder().encode(text);
  const hex = (/** @type {ArrayBuffer} */ buffer) =>
    Array.from(new Uint8Array(buffer), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const hash = bytes(hex(await subtle.digest("SHA-256", bytes(token))));
  const key = await subtle.importKey("raw", hash, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const challenge = crypto.randomUUID();
  const signed = async (/** @type {string} */ by) =>
    hex(await subtle.sign("HMAC", key, bytes(`${by} ${challenge}`)));
  return { challenge, claim: await signed("page"), proof: await signed("server") };
}

export class Link {
  /** The id of the server while it is connected, and otherwise empty. */
  server = "";
  /** @type {WebSocket | null} */
  #socket = null;
  #code = "";
  #pause = 0;
  #retry = 0;
  #deadline = 0;
  #patience = ANSWER_MS;
  #listener;

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
    setInterval(() => this.#ping(), PING_MS);
  }

  /** @param {string} code A pairing code, to use instead of the token. */
  connect(code = "") {
    this.#drop();
    this.#code = code;
    const token = localStorage.getItem(TOKEN);
    if (!code && !token) return this.#listener.refused("");
    const socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}/ws`);
    this.#socket = socket;
    socket.onopen = () => (token && !code ? this.#signIn(socket, token) : this.#enter({ code }));
    socket.onclose = (event) => this.#closed(event, token);
    this.#expectAnswer();
  }

  /** Check the link now. One that slept with the phone often looks open and is not. */
  wake() {
    if (this.server) this.#ping();
    else if (this.#retry) this.connect(this.#code);
  }

  /** @param {{type: string} & Record<string, unknown>} message */
  send(message) {
    if (!this.server) return;
    this.#socket?.send(JSON.stringify(message));
    this.#ping();
  }

  /** Whatever has the port gets no token, and is not listened to, until it has proved itself.
   * @param {WebSocket} socket @param {string} token */
  async #signIn(socket, token) {
    const { challenge, claim, proof } = await challengeFor(token);
    if (socket !== this.#socket) return;
    socket.onmessage = ({ data }) =>
      String(data).includes(proof) ? this.#enter({ token }) : this.#reconnect();
    socket.send(JSON.stringify({ challenge, claim }));
  }

  /** @param {{token: string} | {code: string}} credential */
  #enter(credential) {
    if (!this.#socket) return;
    this.#socket.onmessage = (event) => this.#receive(JSON.parse(event.data));
    this.#socket.send(JSON.stringify(credential));
  }

  #ping() {
    if (!this.server) return;
    this.#socket?.send('{"type":"ping"}');
    this.#expectAnswer();
  }

  #expectAnswer() {
    // A photo takes time to go up, and the ping waits behind it.
    const extra = (this.#socket?.bufferedAmount ?? 0) / SLOWEST_BYTES_PER_MS;
    if (this.#deadline && extra < ANSWER_MS / 10) return;
    clearTimeout(this.#deadline);
    this.#deadline = setTimeout(() => {
      // The link may only be slow, and the next one must get further than this one did.
      this.#patience = Math.min(2 * this.#patience, 4 * ANSWER_MS);
      this.#reconnect();
    }, this.#patience + extra);
  }

  /** @param {Message} message */
  #receive(message) {
    if (message.type === "paired") {
      localStorage.setItem(TOKEN, message.token);
      this.#code = "";
    } else if (message.type === "pong") {
      const isFirst = !this.server;
      clearTimeout(this.#deadline);
      this.#deadline = this.#pause = 0;
      this.server = message.server;
      if (isFirst) this.#listener.connected();
    } else {
      if (message.type === "acted") this.#patience = ANSWER_MS;
      this.#listener.received(message);
    }
  }

  /** @param {CloseEvent} event @param {string | null} token */
  #closed(event, token) {
    if (!REFUSALS.includes(event.code)) return this.#reconnect();
    if (this.#code && token) return this.connect(); // An old link, on a device that is paired.
    if (event.code === NOT_PAIRED && token === localStorage.getItem(TOKEN)) {
      localStorage.removeItem(TOKEN);
    }
    this.#drop();
    this.#listener.refused(event.reason);
  }

  #reconnect() {
    this.#drop();
    this.#listener.lost();
    this.#retry = setTimeout(() => this.connect(this.#code), this.#pause);
    this.#pause = Math.min(2 * this.#pause + 200, LONGEST_PAUSE_MS);
  }

  #drop() {
    clearTimeout(this.#retry);
    clearTimeout(this.#deadline);
    this.#retry = this.#deadline = 0;
    this.server = "";
    if (this.#socket) this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket?.close();
    this.#socket = null;
  }
}
