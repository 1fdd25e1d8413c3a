"""The `lensfr-train` command. Only the training subcommands import PyTorch."""
