from prmkb.cli.main import main

main()
