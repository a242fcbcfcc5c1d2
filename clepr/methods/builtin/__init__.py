"""One file a method. They are found as those in a project's `methods` folder are."""
