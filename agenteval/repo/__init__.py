"""The only code that runs git: ranges, snapshots, trees and checkouts."""
