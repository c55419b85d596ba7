from hopspec.cli import main

main(prog_name="hopspec")
