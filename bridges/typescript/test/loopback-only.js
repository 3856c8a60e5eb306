// Loaded before an example, so that a framework's telemetry or downloads fail the test
// instead of leaving the machine.

const realFetch = globalThis.fetch;
globalThis.fetch = (input, init) => {
  const url = new URL(input.url ?? input);
  if (url.hostname !== "127.0.0.1") {
    console.error(`the example fetched ${url}`);
    process.exit(1);
  }
  return realFetch(input, init);
};
