"""What a method is, how one is found, and the losses and memories that methods share."""
