// The server names the field at fault by its path in the request. Users know it as an option.

/** The fields whose options are not named after them, by their paths in a request. */
const renamed = new Map([
  ["ttl", "ttlMs"],
  ["no_expiry", "ttlMs"],
  ["idle_timeout", "idleTimeoutMs"],
  ["keep", "keepMs"],
  ["keep_forever", "keepMs"],
  ["timeout", "timeoutMs"],
  ["command.timeout", "timeoutMs"],
  ["command.args", "command"],
  ["command.script", "command"],
]);

/** Returns the SDK's name for a field of a request: "mounts[1].hostPath" for "mounts[1].host_path". */
export function optionName(path: string): string {
  for (const [field, option] of renamed) {
    if (path === field || path.startsWith(`${field}[`)) return option + path.slice(field.length);
  }
  // A command's fields are options of the call itself.
  const snakeCase = path.replace(/^command\./, "");
  return snakeCase.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}
