from pdfscan.cli import main

main(prog_name="pdfscan")
