"""Results: how they are stored, merged and followed over time. Nothing here renders."""
