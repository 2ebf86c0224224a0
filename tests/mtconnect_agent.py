"""An MTConnect agent on loopback, for tests and benchmarks."""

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
