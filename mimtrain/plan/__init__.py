"""From a Request to a Job, and from a Job to the Command for one attempt. It reads, and writes nothing."""
