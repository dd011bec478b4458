"""The Open-PSA Model Exchange Format: fault trees and event trees."""
