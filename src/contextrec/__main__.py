from contextrec.cli import main

main()
