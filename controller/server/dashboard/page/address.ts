/* The page's state is in the fragment of its address, which a browser sends to no server. */

const TOKEN_KEY = "p4fleet-token";

/** The resource that the user is looking at. Its name has its namespace, if it has one. */
export interface Choice {
  readonly kind: string;
  readonly name: string;
}

const fragment = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));

/** Moves a token out of the address, where it would be bookmarked or copied, into storage that ends with the tab. */
export function takeToken(): string | undefined {
  const rest = fragment();
  const token = rest.get("token");
  if (token !== null) {
    sessionStorage.setItem(TOKEN_KEY, token);
    rest.delete("token");
    history.replaceState(null, "", `#${rest}`);
  }
  return sessionStorage.getItem(TOKEN_KEY)?.match(/^[!-~]+$/)?.[0];
}

/** The namespace to show, or empty for all that the token may see. */
export const chosenNamespace = (): string => fragment().get("namespace") ?? "";

export function currentChoice(): Choice | undefined {
  const [kind, name] = [fragment().get("kind"), fragment().get("name")];
  return kind && name ? { kind, name } : undefined;
}

export function addressOf(choice: Choice | undefined): string {
  const namespace = chosenNamespace();
  return `#${new URLSearchParams({ ...(namespace && { namespace }), ...choice })}`;
}
