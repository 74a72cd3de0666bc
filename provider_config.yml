# Your provider settings. They are laid over the built-in ones key by key, so you may edit, replace
# or delete this file. Every key is described in docs/settings.md. For example:
#
# openai: {rate: 5000, period: 60}
