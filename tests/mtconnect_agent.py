"""An MTConnect agent on loopback, for tests and benchmarks."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

import rig

DEVICE = """<Device id="{0}" name="{0}" uuid="uuid-{0}"><Components><Axes id="{0}-a"><Components>
<Linear id="{0}-x" name="X"><DataItems>
  <DataItem category="SAMPLE" id="{0}-1" name="Xabs" type="POSITION"/>
  <DataItem category="SAMPLE" id="{0}-2" name="Xload" type="LOAD"/>
</DataItems></Linear>
<Rotary id="{0}-c" name="C"><DataItems>
  <DataItem category="SAMPLE" id="{0}-3" name="Cload" type="LOAD"/>
  <DataItem category="SAMPLE" id="{0}-4" name="Sload" type="LOAD"/>
  <DataItem category="CONDITION" id="{0}-5" name="Sload_cond" type="LOAD"/>
  <DataItem category="SAMPLE" id="{0}-6" name="Scmd" type="ROTARY_VELOCITY" subType="PROGRAMMED"/>
  <DataItem category="SAMPLE" id="{0}-7" name="Srpm" type="ROTARY_VELOCITY" subType="ACTUAL"/>
</DataItems></Rotary></Components></Axes>
<Controller id="{0}-k"><Components><Path id="{0}-p"><DataItems>
  <DataItem category="EVENT" id="{0}-8" name="exec" type="EXECUTION"/>
  <DataItem category="EVENT" id="{0}-9" name="suffix" type="TOOL_NUMBER" subType="x:SUFFIX"/>
  <DataItem category="EVENT" id="{0}-10" name="tool" type="TOOL_NUMBER"/>
  <DataItem category="EVENT" id="{0}-11" name="program" type="PROGRAM"/>
  <DataItem category="EVENT" id="{0}-12" name="rapid" type="PATH_FEEDRATE_OVERRIDE" subType="RAPID"/>
  <DataItem category="EVENT" id="{0}-13" name="Fovr" type="PATH_FEEDRATE_OVERRIDE" subType="PROGRAMMED"/>
</DataItems></Path></Components></Controller></Components></Device>"""
DEVICES = (
    '<MTConnectDevices xmlns="urn:mtconnect.org:MTConnectDevices:1.3"><Header instanceId="1"/>'
    f"<Devices>{DEVICE.format('lathe')}{DEVICE.format('mill')}</Devices></MTConnectDevices>"
)


class Agent:
    """Keeps a buffer of observations and answers /probe, /current and /sample as the standard says."""

    def __init__(self, devices=DEVICES, size=1 << 17, port=0, tls=None):
        self.devices, self.size, self.port, self.tls = devices, size, port or rig.free_port(), tls
        self.items, self.keys, self.instance = {}, {}, 0
        self.lock, self.spoil, self.asked_from = threading.Lock(), lambda path, body: body, 0
        for device in ElementTree.fromstring(devices).iterfind(".//{*}Device"):
            for part in device.iter():
                for item in part.iterfind("{*}DataItems/{*}DataItem"):
                    self.items[item.get("id")] = device, part, item
                    self.keys[device.get("name"), item.get("name") or item.get("id")] = item.get("id")
        self.restart()

    def restart(self, time="2027-01-01T00:00:00Z"):
        """Forgets everything, as a real one does."""
        with self.lock:
            self.instance, self.first, self.buffer, self.before, self.latest = (
                self.instance + 1,
                1,
                [],
                {},
                {},
            )
            self.asked_from = 0
        for device, name in self.keys:
            self.observe(device, time, name, "UNAVAILABLE")

    @property
    def next(self):
        return self.first + len(self.buffer)

    def observe(self, device, time, name, value):
        item, value = self.keys.get((device, name)), str(value)
        with self.lock:
            if item and self.latest.get(item) != value:
                self.latest[item] = value
                self.buffer.append((self.next, time, item, value))
                if len(self.buffer) > self.size:
                    oldest, self.first = self.buffer.pop(0), self.first + 1
                    self.before[oldest[2]] = oldest

    def play(self, device, lines):
        """Lines of an adapter's log."""
        for time, *fields in (line.rstrip("\n").split("|") for line in lines):
            for name, value in zip(fields[::2], fields[1::2], strict=False):
                self.observe(device, time, name, value)

    def answer(self, url):
        request, query = urlsplit(url).path.strip("/"), dict(parse_qsl(urlsplit(url).query))
        with self.lock:
            if request == "probe":
                return 200, self.devices
            at = int(query.get("from") or query.get("at") or self.next - (request == "current"))
            count = int(query.get("count", 1))
            if not self.first <= at <= self.next - (request == "current") or count > self.size:
                error = '<Errors><Error errorCode="OUT_OF_RANGE"/></Errors>'
                return 400, f"<MTConnectError>{self.header(self.next)}{error}</MTConnectError>"
            if request == "current":
                newest = self.before | {each[2]: each for each in self.buffer[: at - self.first + 1]}
                return 200, self.streams(newest.values(), at + 1)
            seen, self.asked_from = self.buffer[at - self.first :][:count], at
            return 200, self.streams(seen, at + len(seen))

    def header(self, following):
        return (
            f'<Header instanceId="{self.instance}" bufferSize="{self.size}" firstSequence="{self.first}" '
            f'lastSequence="{self.next - 1}" nextSequence="{following}"/>'
        )

    def streams(self, seen, following):
        groups = {}
        for sequence, time, name, value in sorted(seen, key=lambda each: each[2]):  # not in the order of time
            device, part, item = self.items[name]
            tag = item.get("type").rpartition(":")[2].title().replace("_", "")
            tag = "Normal" if item.get("category") == "CONDITION" else tag
            more = "".join(
                f" {key}={quoteattr(item.get(key))}" for key in ("name", "subType") if item.get(key)
            )
            groups.setdefault(device, {}).setdefault(part, []).append(
                f'<{tag} dataItemId="{name}" sequence="{sequence}" timestamp="{time}"{more}>'
                f"{escape(value)}</{tag}>"
            )
        body = ""
        for device, parts in groups.items():
            body += f'<DeviceStream name="{device.get("name")}" uuid="{device.get("uuid")}">'
            for part, lines in parts.items():
                kind = f'component="{part.tag.rpartition("}")[2]}" componentId="{part.get("id")}"'
                body += f'<ComponentStream {kind} name="{part.get("name", "")}">'
                body += f"<Events>{''.join(lines)}</Events></ComponentStream>"
            body += "</DeviceStream>"
        root = '<MTConnectStreams xmlns="urn:mtconnect.org:MTConnectStreams:1.3">'
        return f"{root}{self.header(following)}<Streams>{body}</Streams></MTConnectStreams>"

    def __enter__(self):
        agent = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, text = agent.answer(self.path)
                body = agent.spoil(self.path, text.encode())
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.url = f"http{'s' if self.tls else ''}://127.0.0.1:{self.port}"
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


def as_json(document, version):
    """A document in either version of the standard's JSON, as an agent's MQTT sink sends it."""

    def convert(element):
        fields = {
            key: int(text) if text.isdigit() and key != "name" else text for key, text in element.items()
        }
        if element.text:
            fields["value"] = float(element.text) if element.text.isdigit() else element.text
        for child in element:
            tag, inner = child.tag.rpartition("}")[2], convert(child)
            if tag == "Header" or (version == 2 and tag in ("Streams", "Events")):
                fields[tag] = inner
            elif version == 2:
                fields.setdefault(tag, []).append(inner)
            elif tag in ("Streams", "Events"):
                fields[tag] = [{each.tag.rpartition("}")[2]: convert(each)} for each in child]
            elif tag == "ComponentStream":
                fields.setdefault("ComponentStreams", []).append({tag: inner})
        return fields

    return json.dumps(
        {"MTConnectStreams": {"jsonVersion": version} | convert(ElementTree.fromstring(document))}
    )
