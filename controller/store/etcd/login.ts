import type { EtcdUser } from "./address.ts";

/**
 * What etcd says to a call whose token is missing, has expired, was forgotten in a restart, or is older than a change
 * to users or roles. The status codes differ between etcd's releases, so the text decides.
 */
const NEEDS_LOGIN = /user name is empty|invalid auth token|revision (of auth store|in header) is old/;

export const needsLogin = (details: string): boolean => NEEDS_LOGIN.test(details);

/** Asks one member of the cluster for a token. It rejects with grpc-js's ServiceError. */
type Authenticate = (member: number, request: { name: string; password: string }) => Promise<{ token: string }>;

/** Keeps a user's token, which every member accepts, and logs in again once it has been discarded. */
export class Login {
  /** Empty if the cluster has authentication off. */
  #token: string | undefined;
  /** The logins under way, by member. Calls share one, since etcd checks a password slowly on purpose. */
  readonly #pending = new Map<number, Promise<string>>();

  constructor(
    private readonly user: EtcdUser,
    private readonly authenticate: Authenticate,
  ) {}

  /** Undefined if a login takes over `timeoutMs`. That login goes on, so a later call finds its token. */
  async token(member: number, timeoutMs: number): Promise<string | undefined> {
    if (this.#token !== undefined) return this.#token;
    const login = this.#pending.get(member) ?? this.#logIn(member).finally(() => this.#pending.delete(member));
    this.#pending.set(member, login);
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => resolve(undefined), timeoutMs);
      login.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  /** Forgets a token that has failed, unless another call has replaced it already. */
  discard(token: string | undefined): void {
    if (token === this.#token) this.#token = undefined;
  }

  async #logIn(member: number): Promise<string> {
    const request = { name: this.user.name, password: await this.user.readPassword() };
    const { token } = await this.authenticate(member, request).catch((error: Error) => {
      if (error.message.includes("authentication is not enabled")) return { token: "" };
      throw error;
    });
    this.#token = token;
    return token;
  }
}
