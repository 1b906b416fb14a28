{ lease: "finals", reservation: "evening" }
