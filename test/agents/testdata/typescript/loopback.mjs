// Loaded before an example. OpenRouter's SDK takes no URL from the environment, so its requests are
// turned to the test's model here. Any other request that would leave loopback ends the process.
const send = globalThis.fetch;

globalThis.fetch = (input, init) => {
  const request = new Request(input, init);
  const url = request.url.replace("https://openrouter.ai/api/v1", process.env.OPENAI_BASE_URL);
  if (new URL(url).hostname !== "127.0.0.1") {
    console.error(`the example tried to reach ${url}`);
    process.exit(1);
  }
  return send(new Request(url, request));
};
