/** Hides the passwords in text that repeats what a user typed: a URL's `USER:PASSWORD@`, and `--…password=VALUE`. */
export const redact = (text: string): string =>
  text
    .replace(/(?<=:\/\/)[^\s/:@]*:(?!\d+\/)\S*@/g, "***@")
    .replace(/(?<=--[\w-]*(?:password|user)=)\S*[^\s']/g, "***");
