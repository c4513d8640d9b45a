"""What a survey shows: events, effort, activity, occupancy and abundance."""
