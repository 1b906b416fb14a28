/** Users' text may hold anything, and a terminal must show it and not obey it. */
export const printable = (text: string): string => text.replace(/\p{Cc}/gu, (char) => (char === "\n" ? " " : "?"));
