from eloledger.cli import main

main()
