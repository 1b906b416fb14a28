/**
 * Hides the passwords in text that repeats what a user typed: a URL's `USER:PASSWORD@`, and `--…password=VALUE`.
 * A password may hold any character, so where its end is in doubt, more of the line is hidden.
 */
export const redact = (text: string): string =>
  text
    .replace(/(?<=\betcds?:\/\/).*@/gi, "***@")
    .replace(/(?<=:\/\/)[^\s/:@]*:(?!\d+\/)\S*@/g, "***@")
    .replace(/(?<=--[\w-]*(?:password|user)=).+?(?='?$)/gm, "***");
