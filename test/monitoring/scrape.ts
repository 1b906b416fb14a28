/** Fetches metrics. The result gives the values of the series that have a name and some labels. */
export async function scrape(url, token) {
  const response = await fetch(url, { headers: token ? { authorization: `Bearer ${token}` } : {} });
  const text = await response.text();
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${text}`);
  const lines = text.split("\n").filter((line) => line && !line.startsWith("#"));
  return (name, labels = {}) =>
    lines
      .filter((line) => line.split(/[{ ]/)[0] === name)
      .filter((line) => Object.entries(labels).every(([key, value]) => line.includes(`${key}="${value}"`)))
      .map((line) => Number(line.split(" ").at(-1)));
}

export const statusOf = async (url, options) => (await fetch(url, options)).status;
