"""One thin file for each verb: parse, call the library, print."""
