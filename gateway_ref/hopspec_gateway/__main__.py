from hopspec_gateway.cli import main

main(prog_name="hopspec-gateway")
