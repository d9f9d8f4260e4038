"""What `tiltyard up` adds to the driver: the queue, uploads, voting and the webhook."""
