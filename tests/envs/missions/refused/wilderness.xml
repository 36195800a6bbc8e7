<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>Terrain that only Minecraft can generate.</Summary>
  </About>
  <ServerSection>
    <ServerHandlers>
      <DefaultWorldGenerator seed="3"/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection>
    <Name>Tester</Name>
    <AgentStart>
      <Placement x="0.5" y="70" z="0.5"/>
    </AgentStart>
    <AgentHandlers>
      <VideoProducer>
        <Width>64</Width>
        <Height>64</Height>
      </VideoProducer>
      <DiscreteMovementCommands/>
    </AgentHandlers>
  </AgentSection>
</Mission>
