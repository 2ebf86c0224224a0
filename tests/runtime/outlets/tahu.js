// Eclipse Tahu's codec, a JSON line each way: {"decode": HEX} or {"encode": PAYLOAD}.
const codec = require("sparkplug-payload").get("spBv1.0");

const plain = (_, value) => (value?.toNumber ? value.toNumber() : value); // 64-bit integers are objects

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { decode, encode } = JSON.parse(line);
  const answer = encode
    ? Buffer.from(codec.encodePayload(encode)).toString("hex")
    : codec.decodePayload(Buffer.from(decode, "hex"));
  console.log(JSON.stringify(answer, plain));
});
