from bsbandit_env.benchmarks.cli import main

main()
