"""Driver state monitoring: face tracking, measures, events and alerts, and the video application."""
