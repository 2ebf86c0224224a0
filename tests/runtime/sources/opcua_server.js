// A controller for the tests: node opcua_server.js PORT FOLDER
// It gives signed and encrypted sessions only to clients whose certificates it has been told to trust.
// Each line of input is {"time": seconds, "values": {...}}; a null value has bad quality. Or {"trust": file}.
const ua = require("node-opcua");
const [port, folder] = process.argv.slice(2);
const TYPES = { exec: "Int32", tool: "Double", program: "String", rpm: "Float", load: "Int16" };

(async () => {
  const server = new ua.OPCUAServer({
    port: Number(port),
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    securityModes: ["None", "Sign", "SignAndEncrypt"].map((mode) => ua.MessageSecurityMode[mode]),
    securityPolicies: [ua.SecurityPolicy.None, ua.SecurityPolicy.Basic256Sha256],
    userManager: { isValidUser: (name, password) => name === "reader" && password === "secret" },
    serverCertificateManager: new ua.OPCUACertificateManager({ rootFolder: folder }),
    userCertificateManager: new ua.OPCUACertificateManager({ rootFolder: `${folder}/users` }),
  });
  await server.initialize();
  const space = server.engine.addressSpace;
  const own = space.registerNamespace("urn:test:mill");
  const nodes = {};
  const set = (name, value, time) =>
    nodes[name].setValueFromSource(
      { dataType: TYPES[name], value: value ?? 0 },
      value === null ? ua.StatusCodes.BadCommunicationError : ua.StatusCodes.Good,
      new Date(time * 1000),
    );
  for (const [name, dataType] of Object.entries(TYPES)) {
    const place = { organizedBy: space.rootFolder.objects, nodeId: `s=${name}`, browseName: name };
    nodes[name] = own.addVariable({ ...place, dataType, minimumSamplingInterval: 0 });
    set(name, name === "program" ? "O1" : 0, 1e9);
  }
  await server.start();
  console.log("ready");
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    const { time, values = {}, trust } = JSON.parse(line);
    if (trust) await server.serverCertificateManager.trustCertificate(require("fs").readFileSync(trust));
    for (const [name, value] of Object.entries(values)) set(name, value, time);
    await new Promise((done) => setTimeout(done, 0));
    console.log("set");
  }
  process.exit();
})();
