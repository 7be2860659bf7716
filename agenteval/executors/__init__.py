"""Where a trial's processes run and its calls leave from. Deciding, caching and scoring stay with the command."""
