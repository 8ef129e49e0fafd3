"""One module a stage: load inputs, call the library, save. Also configuration and artifacts."""
