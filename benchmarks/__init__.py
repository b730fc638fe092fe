"""Speed, accuracy and coverage studies. They are run by hand, never by the tests."""
