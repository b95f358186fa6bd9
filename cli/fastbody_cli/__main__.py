from fastbody_cli.app import main

main()
