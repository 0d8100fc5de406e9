"""The outcome frontier: among targets that are good enough, which use the least?"""
