from edgewear_runtime.cli import main

main(prog_name="edgewear-runtime")
