"""Using a saved policy: scores, videos and exports."""
