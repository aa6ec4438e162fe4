"""The fault run: passes are killed, frozen and cut off while writers insert, update and delete out of order."""
